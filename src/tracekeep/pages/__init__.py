"""Sessions as people read them: the wording, templates and style of exports and web pages."""
