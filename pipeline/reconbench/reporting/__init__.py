"""Tables, figures, the terminal display and the MLflow replay."""
