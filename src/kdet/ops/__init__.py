"""Pure tensor functions in `keras.ops`. Boxes are float32 `xyxy` in pixels."""
