"""Other builds of a package that users are told of. No verdict rests on these names."""

HEADLESS_BUILDS = {
    "opencv-python": "opencv-python-headless",
    "opencv-contrib-python": "opencv-contrib-python-headless",
}
CPU_BUILDS = {
    "onnxruntime-gpu": "onnxruntime",
    "tensorflow": "tensorflow-cpu",
    "xgboost": "xgboost-cpu",
}
