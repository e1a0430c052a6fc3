"""The designs that decide which alternatives stand for each choice set."""
