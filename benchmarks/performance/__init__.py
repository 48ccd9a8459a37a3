"""The figures of docs/performance.md: time, bytes and memory."""
