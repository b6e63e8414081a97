"""A participant's side of federated training: all of it that needs torch."""
