"""Writes a Change proposal with its evidence, as MediaWiki or Markdown."""
