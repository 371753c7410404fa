"""What a throw does: the rules, the layouts and the simulator."""
