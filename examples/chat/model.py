"""Greedy generation in two halves, with the KV cache as bytes in between."""

import torch
from safetensors.torch import load, save
from transformers import AutoModelForCausalLM, AutoTokenizer, DynamicCache


class Model:
    def __init__(self, folder):
        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.network = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def tokens(self, prompt):
        turn = [{"role": "user", "content": prompt}]
        options = {"add_generation_prompt": True, "return_tensors": "pt", "return_dict": True}
        return self.tokenizer.apply_chat_template(turn, **options)["input_ids"]

    def prefill(self, prompt):
        cache = DynamicCache()
        tensors = {"token": self._next(self.tokens(prompt), cache)}
        for index, layer in enumerate(cache.layers):
            tensors[f"keys.{index}"] = layer.keys.contiguous()
            tensors[f"values.{index}"] = layer.values.contiguous()
        return save(tensors)

    def decode(self, prefilled, max_tokens):
        tensors, cache = load(prefilled), DynamicCache()
        for index in range(self.network.config.num_hidden_layers):
            cache.update(tensors[f"keys.{index}"], tensors[f"values.{index}"], index)
        tokens = [tensors["token"]]
        while len(tokens) < max_tokens and tokens[-1].item() != self.tokenizer.eos_token_id:
            tokens.append(self._next(tokens[-1], cache))
        return self.tokenizer.decode(torch.cat(tokens, 1)[0], skip_special_tokens=True)

    @torch.inference_mode()
    def _next(self, tokens, cache):
        return self.network(tokens, past_key_values=cache).logits[:, -1:].argmax(-1)
