"""The statements on what has happened: lessons, operators' actions and earlier metrics."""
