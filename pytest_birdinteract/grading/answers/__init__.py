"""The kinds of answer. `Phase.expects` names a file here, whose `KIND` is an `AnswerKind`."""
