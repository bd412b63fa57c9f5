"""GPT-2 against the same network in PyTorch, and the command that generates text."""

import numpy as np
import pytest

import stridewise as sw

TOKENS = [464, 3139, 286, 4881, 318, 6342, 11, 290, 262, 3139, 286, 2869, 318]


def torch_logits(torch, weights, tokens):
    """Return distilgpt2's logits, straight from the checkpoint's tensors."""

    def affine(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        return torch.layer_norm(x, [768], weights[f"{name}.weight"], weights[f"{name}.bias"])

    table, count = weights["transformer.wte.weight"], len(tokens)
    x = table[tokens] + weights["transformer.wpe.weight"][:count]
    future = torch.full((count, count), -torch.inf).triu(1)
    for block in (f"transformer.h.{number}" for number in range(6)):
        parts = affine(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn").split(768, dim=1)
        q, k, v = (part.reshape(count, 12, 64) for part in parts)
        shares = (torch.einsum("ihd,jhd->hij", q, k) / 8 + future).softmax(-1)
        x = x + affine(torch.einsum("hij,jhd->ihd", shares, v).flatten(1), f"{block}.attn.c_proj")
        hidden = affine(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        x = x + affine(torch.nn.functional.gelu(hidden, approximate="tanh"), f"{block}.mlp.c_proj")
    return (norm(x, "transformer.ln_f") @ table.T).numpy()


def test_logits_agree_with_pytorch_with_and_without_the_cache(torch, gpt2, published_gpt2):
    from safetensors.torch import load_file

    expected = torch_logits(torch, load_file(published_gpt2 / "model.safetensors"), TOKENS)
    model, tokens = gpt2.read_model(published_gpt2), sw.asarray([TOKENS])
    cache = model.new_cache(len(TOKENS))
    stepwise = sw.concat([model(part, cache) for part in sw.split(tokens, [8, 9, 12], 1)], 1)
    for logits in (model(tokens), stepwise):
        errors = np.linalg.norm(logits[0].numpy() - expected, axis=1)
        assert (errors / np.linalg.norm(expected, axis=1)).max() < 1e-4
    with pytest.raises(sw.BoundsError, match="13"):
        model(tokens[:, :1], cache)


@pytest.fixture
def tiny(gpt2):
    return gpt2.GPT2(gpt2.Config(50, 32, 8, 2, 2, 1e-5, 0)).requires_grad_(False)


def test_compiled_decoding_is_traced_once_for_every_position(tiny, capsys):
    @sw.compile
    def step(tokens, cache):
        print("traced")
        return tiny(tokens, cache)

    tokens, cache = sw.arange(20)[None], tiny.new_cache(20)
    cache.layers.fill(np.nan)
    logits = [step(part.copy(), cache) for part in sw.split(tokens, [*range(4, 20)], 1)]
    np.testing.assert_allclose(sw.concat(logits, 1), tiny(tokens), atol=1e-5)
    assert (cache.length.item(), capsys.readouterr().out.count("traced")) == (20, 2)


def test_a_cache_whose_length_is_an_int_gives_the_eager_logits(tiny):
    fast, parts = sw.compile(tiny), sw.split(sw.arange(8)[None], [4, 5, 6, 7], 1)
    ours, theirs = tiny.new_cache(8), tiny.new_cache(8)
    ours.length = 0
    with pytest.warns(UserWarning, match="changes `length`") as caught:
        for part in parts:
            np.testing.assert_allclose(fast(part, ours), tiny(part, theirs), atol=1e-5)
    assert (ours.length, len(caught)) == (8, 1)
    np.testing.assert_allclose(fast(parts[0]), tiny(parts[0]), atol=1e-5)


@pytest.mark.usefixtures("published_gpt2")
def test_the_command_continues_a_pattern(generate, command):
    prompt = "1, 2, 3, 4, 5, 6,"
    result = command(generate, prompt, "--tokens", 3, "--temperature", 0)
    assert result == (0, [f"{prompt} 7, 8"], [])


def test_too_long_a_text_is_refused(generate, command, published_gpt2):
    status, out, (error,) = command(generate, "Hi", "--model", published_gpt2, "--tokens", 1024)
    assert (status, out) == (1, [])
    assert "1024 positions" in error


def test_a_folder_without_a_model_is_refused(generate, command):
    status, out, (error,) = command(generate, "Hi", "--model", ".")
    assert (status, out) == (1, [])
    assert "config.json" in error


def test_a_character_split_between_tokens_is_printed_whole(generate, published_gpt2):
    tokenizer = generate.Tokenizer.from_file(str(published_gpt2 / "tokenizer.json")).compile()
    tokens = tokenizer.encode("a 猫!").ids
    assert len(tokens) > 3
    assert "".join(generate.decoded(tokenizer, tokens)) == "a 猫!"


def test_sampling_follows_the_tempered_chances_of_the_top_tokens(generate):
    sw.random.seed(0)
    logits = sw.log(sw.asarray([1.0, 0.9, 2.0]))
    counts = np.bincount([generate.sample(logits, 0.5, 2) for _ in range(1000)])
    assert counts[1] == 0
    assert counts[2] == pytest.approx(800, abs=50)
