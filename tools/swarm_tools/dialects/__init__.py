"""The request and reply formats of OpenAI's and Anthropic's APIs, for the server and for batches. No I/O."""
