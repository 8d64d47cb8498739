"""`perfwatch explain`: where a change lies, from two revisions or two recordings."""
