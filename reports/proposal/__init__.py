"""Evidence for a Change proposal, as MediaWiki or Markdown."""
