"""Checks of whether a set's data is sound. Each yields a `Finding` for what is wrong.

`gold` and `phases` check the tasks, and `contents` the databases that `inspection` opens. A run, `doctor`,
`validate` and `setup` each choose their checks, and decide which findings stop them.
"""
