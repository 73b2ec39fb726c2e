import pytest
import torch

from morphfed.common.hardware import has_bf16


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("AMD EPYC", ["avx512_bf16"], True),
        ("AMD EPYC", ["avx2"], False),
        ("Intel Xeon", ["avx512_bf16", "amx_bf16"], True),
        ("Intel Xeon", ["avx512_bf16"], False),
    ],
)
def test_bfloat16_is_used_only_where_it_is_the_faster(name, flags, expected, monkeypatch):
    capabilities = {"cpu_name": name} | dict.fromkeys(flags, True)
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert has_bf16.__wrapped__(torch.device("cpu")) == expected
