"""What Python source shows as mere text. It imports little, so that the reader starts quickly."""
