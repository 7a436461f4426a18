import json
import runpy

import pytest

from tests.driver import PROJECT
from tests.services.small import FIRST, await_healthy, forwarded

CHAT = PROJECT / "examples/chat"


@pytest.mark.timeout(900)
def test_prefill_and_decode_give_what_one_process_does(skerry):
    from huggingface_hub import snapshot_download

    try:
        wanted = ["*.json", "*.txt", "model.safetensors"]
        folder = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=wanted)
    except OSError as error:
        pytest.skip(f"the model cannot be fetched: {error}")
    skerry("submit", CHAT / "service.yaml")
    model, prompt = runpy.run_path(str(CHAT / "model.py"))["Model"](folder), "What is a lighthouse?"
    tokens = model.tokens(prompt)
    whole = model.network.generate(tokens, max_new_tokens=24, do_sample=False)[0, tokens.shape[1] :]
    expected = model.tokenizer.decode(whole, skip_special_tokens=True)
    assert len(expected.split()) > 10

    await_healthy(skerry, FIRST, patience=600)
    with forwarded(skerry) as ask:
        answer = ask(json.dumps({"prompt": prompt, "max_tokens": 24}).encode())
    assert json.loads(answer) == {"text": expected}
