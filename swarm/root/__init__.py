"""What runs beside the model file: loading the workers, and driving them step by step."""
