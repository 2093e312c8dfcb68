"""Whole SGLang servers with the plugin off and on. `command.py` says what is done with them."""
