"""Trains or decodes with a small Llama, and prints its median step. It knows nothing of any recorder.

`--change` plants one change. The model has one kernel of its own, to which `slower` gives 10% more work.
Training holds a GPU at its power cap. `--narrow` trains a narrower model on more tokens, which draws less.
"""

import argparse
import time
from statistics import median

import torch
from liger_kernel.transformers import apply_liger_kernel_to_llama
from squashing import squash
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

ROUNDS = 200
# Eager training draws the most power, and the clock then swings for a second before it settles at the cap.
BATCHES = {"train": 50, "compiled": 20, "decode": 7}
WIDE = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 16, "vocab_size": 8192}
NARROW = {"hidden_size": 256, "intermediate_size": 768, "num_attention_heads": 2, "vocab_size": 4096}


def training(model, rounds, change):
    shape = (384, 512) if model.config.hidden_size == NARROW["hidden_size"] else (4, 2048)
    tokens = torch.randint(model.config.vocab_size, shape, device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)

    def step():
        embedded = squash(model.model.embed_tokens.weight.detach()[tokens], rounds)
        model(inputs_embeds=embedded, labels=tokens, use_cache=False).loss.backward()
        if change == "item":
            for parameter in optimizer.param_groups[0]["params"]:
                if parameter.grad is not None:
                    parameter.grad.view(-1)[0].item()
        optimizer.step()
        optimizer.zero_grad()

    return step


def decoding(model, rounds, change):
    """One token for each of 64 sequences, in a CUDA graph."""
    torch.set_grad_enabled(False)
    tokens = torch.randint(model.config.vocab_size, (64, 1), device="cuda")
    positions, cache = torch.zeros_like(tokens), StaticCache(config=model.config, max_cache_len=512)
    mask = torch.zeros(64, 1, 1, 512, device="cuda", dtype=torch.bfloat16)

    def decode():
        embedded = squash(model.model.embed_tokens(tokens), 20 * rounds)
        given = {"attention_mask": mask, "position_ids": positions, "past_key_values": cache}
        tokens.copy_(model(inputs_embeds=embedded, use_cache=True, **given).logits.argmax(-1))
        positions.add_(1)

    for _ in range(2):
        decode()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        decode()

    def step():
        graph.replay()
        if change == "item":
            for token in tokens[:16]:
                token.item()

    return step


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["train", "compiled", "decode"])
    parser.add_argument("--change", choices=["slower", "unfused", "item"])
    parser.add_argument("--narrow", action="store_true")
    options = parser.parse_args()
    apply_liger_kernel_to_llama(swiglu=options.change != "unfused", fused_linear_cross_entropy=False)
    torch.manual_seed(0)
    torch.set_default_dtype(torch.bfloat16)
    with torch.device("cuda"):
        model = LlamaForCausalLM(LlamaConfig(num_hidden_layers=2, **(NARROW if options.narrow else WIDE)))
    torch.set_default_dtype(torch.float32)
    for layer in model.model.layers if options.mode == "compiled" else []:
        layer.compile()
    rounds = ROUNDS * 11 // 10 if options.change == "slower" else ROUNDS
    step = (decoding if options.mode == "decode" else training)(model, rounds, options.change)
    # Several steps run between two readings of the clock, so that the host may run ahead as it usually does.
    batch, times_ms = 40 if options.mode == "decode" else 4, []
    for _ in range(12 if options.narrow else BATCHES[options.mode]):
        torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(batch):
            step()
        torch.cuda.synchronize()
        times_ms.append((time.perf_counter() - started) * 1000 / batch)
    print(f"figure step {median(times_ms[1:])}")
    print(f"figure peak {torch.cuda.max_memory_allocated()}")


if __name__ == "__main__":
    main()
