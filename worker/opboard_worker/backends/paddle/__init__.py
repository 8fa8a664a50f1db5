"""PaddlePaddle's engines. They run torch's cases, translated from the exported graph by `table`."""
