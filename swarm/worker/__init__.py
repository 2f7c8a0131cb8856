"""What runs on every device. It needs no model file and no tokenizer."""
