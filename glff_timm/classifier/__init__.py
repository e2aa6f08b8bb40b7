"""FewShotClassifier and its file."""
