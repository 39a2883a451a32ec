"""The `guard` protocol: the official pipeline of USERSIM-GUARD. It rates a simulator, and plays no tasks."""
