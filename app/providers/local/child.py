"""Runs llama.cpp's server. This program reads a line of settings, prints its address, and ends with its stdin."""

import json
import os
import sys

import xllamacpp

_PROMPT_CACHE_MIB = 512


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    params = xllamacpp.CommonParams()
    params.model.path, params.chat_template = settings["weights"], settings["chat_template"]
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [settings["key"]]
    params.n_ctx, params.cache_ram_mib = settings["context_tokens"], _PROMPT_CACHE_MIB
    params.ui = params.endpoint_slots = False
    params.verbosity = 1  # errors only
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()
    os._exit(0)  # an orderly stop would wait for the answer in progress


if __name__ == "__main__":
    main()
