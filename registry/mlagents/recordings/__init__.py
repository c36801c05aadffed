"""Read and write ML-Agents messages and demonstrations."""
