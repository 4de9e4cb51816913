"""Views of a diagnosis: terminal, JSON, CSV, TensorBoard, figures and the HTML report."""
