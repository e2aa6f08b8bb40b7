"""The `glff` command. Only this package prints and exits."""
