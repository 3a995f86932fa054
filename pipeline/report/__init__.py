"""Reports on results: an HTML page, terminal output, and CSV, JSON and LaTeX tables."""
