"""What runs in a measured process: the fork server, a trial's steps, and its timers."""
