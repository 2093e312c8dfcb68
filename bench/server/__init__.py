"""The parts of vllm_server.py."""
