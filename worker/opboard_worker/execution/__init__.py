"""Running cases in child processes. The parent never imports torch."""
