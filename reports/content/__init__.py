"""The sentences, figures and tables that the formats share."""
