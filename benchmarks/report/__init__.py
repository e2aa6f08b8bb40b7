"""Markdown from the files in results/. Each public function fills one block of a page."""
