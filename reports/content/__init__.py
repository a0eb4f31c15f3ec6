"""Holds the sentences, figures and tables that the formats share."""
