"""The worker that runs a project's Python. `worker.rs` lists the modules, each after those that it imports."""
