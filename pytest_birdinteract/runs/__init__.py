"""A run in progress: `Run` owns it, a `Plan` lists its items, and a `Worker` plays each as an `ItemRun`."""
