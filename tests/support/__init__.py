"""Made-up sounds and other helpers that the tests share."""
