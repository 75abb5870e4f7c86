"""Seeded weights under which every layer shows in a PyTorch model's result."""

import torch


def small_config(name, options):
    """The configuration of a narrow model of transformers, with one layer unless it needs more."""
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1}
    sizes |= {"num_attention_heads": 4, "vocab_size": 99, "max_position_embeddings": 64}
    tokens = {"pad_token_id": 1, "bos_token_id": 0, "eos_token_id": 2, "decoder_start_token_id": 1}
    return transformers.AutoConfig.for_model(name, **sizes | tokens | options)


@torch.no_grad()
def randomise(model, inputs=None):
    """A fresh model has biases of 0, and scales of 0 or nearly 0 that would hide whole blocks."""
    for name, x in model.named_parameters():
        if x.squeeze().ndim > 1 and x.numel():
            x.normal_(0, min(x[0].numel() ** -0.5, 0.5))
        elif name.endswith(("bias", "beta")):
            x.normal_(0, 0.1)
        else:
            x.uniform_(0.5, 1.5)
    model.eval()
    norms = [m for m in model.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    if norms:  # they learn the spread of their inputs, which keeps all values near 1
        for norm in norms:
            norm.train().momentum = 0.9
        model(*inputs)
    return model.eval()
