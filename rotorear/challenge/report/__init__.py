"""The HTML report on results, and the figures of a submission's technical report."""
