"""A decodebench plugin: OPT in plain NumPy, with a KV cache. docs/plugins.md describes the interface."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu_new": lambda x: 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x**3))),
}


class NumpyOpt:
    def __init__(self, folder: str) -> None:
        self.config = json.loads(Path(folder, "config.json").read_text())
        weights = load_file(Path(folder, "model.safetensors"))
        self.weights = {
            name.removeprefix("model.decoder."): value.astype(np.float32) for name, value in weights.items()
        }

    def start(self, ids: np.ndarray, mask: np.ndarray) -> np.ndarray:
        self.mask = mask
        self.cache: dict[str, np.ndarray] = {}
        return self.forward(ids)

    def step(self, tokens: np.ndarray, parents: np.ndarray) -> np.ndarray:
        self.mask = np.column_stack([self.mask[parents], np.ones_like(tokens)])
        self.cache = self.reordered(parents)
        return self.forward(tokens[:, None])

    def reordered(self, parents: np.ndarray) -> dict[str, np.ndarray]:
        return {name: value[parents] for name, value in self.cache.items()}

    def positions(self, new: int) -> np.ndarray:
        return self.mask.cumsum(1)[:, -new:] + 1  # OPT's table starts at 2

    def visible(self, new: int) -> np.ndarray:
        return np.tri(self.mask.shape[1], dtype=bool)[-new:] & (self.mask[:, None, None, :] > 0)

    def forward(self, ids: np.ndarray) -> np.ndarray:
        weights = self.weights
        state = weights["embed_tokens.weight"][ids] + weights["embed_positions.weight"][self.positions(ids.shape[1])]
        for number in range(self.config["num_hidden_layers"]):
            layer = f"layers.{number}"
            state = state + self.attention(f"{layer}.self_attn", self.norm(f"{layer}.self_attn_layer_norm", state))
            inner = self.linear(f"{layer}.fc1", self.norm(f"{layer}.final_layer_norm", state))
            state = state + self.linear(f"{layer}.fc2", ACTIVATIONS[self.config["activation_function"]](inner))
        head = weights.get("lm_head.weight", weights["embed_tokens.weight"])
        return self.norm("final_layer_norm", state[:, -1]) @ head.T

    def attention(self, name: str, state: np.ndarray) -> np.ndarray:
        split = (*state.shape[:2], self.config["num_attention_heads"], -1)
        query, *fresh = (self.linear(f"{name}.{kind}_proj", state).reshape(split).swapaxes(1, 2) for kind in "qkv")
        for kind, new in zip("kv", fresh, strict=True):
            self.cache[name + kind] = np.concatenate([self.cache.get(name + kind, new[:, :, :0]), new], 2)
        scores = query @ self.cache[name + "k"].swapaxes(2, 3) / query.shape[-1] ** 0.5
        scores = np.where(self.visible(state.shape[1]), scores, np.float32(-1e9))
        shares = np.exp(scores - scores.max(-1, keepdims=True))
        mixed = shares / shares.sum(-1, keepdims=True) @ self.cache[name + "v"]
        return self.linear(f"{name}.out_proj", mixed.swapaxes(1, 2).reshape(state.shape))

    def linear(self, name: str, state: np.ndarray) -> np.ndarray:
        return state @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def norm(self, name: str, state: np.ndarray) -> np.ndarray:
        centred = state - state.mean(-1, keepdims=True)
        scaled = centred / np.sqrt(centred.var(-1, keepdims=True) + 1e-5)
        return scaled * self.weights[f"{name}.weight"] + self.weights[f"{name}.bias"]


def load(family: str, folder: str, settings: dict[str, Any]) -> NumpyOpt:
    model = NumpyOpt(folder)
    if family != "opt" or not model.config["do_layer_norm_before"]:
        raise NotImplementedError("this example runs only OPT models that normalise before each block")
    return model
