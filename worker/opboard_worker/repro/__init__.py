"""From a failing case to a small script that shows the fault with torch alone."""
