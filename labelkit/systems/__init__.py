"""The comparison of systems whose outputs were judged: scores, paired differences and the judges' biases."""
