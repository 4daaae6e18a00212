"""From bytes to cells. Libraries do the parsing; nothing here knows what a column is for."""
