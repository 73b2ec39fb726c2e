"""Each aggregator as its equations read: eager float32, one bag, no folding or fusing.

They use a model's own weights, and return its logit and its further loss. Tests hold the tuned
forms to these, and the speed benchmark times them.
"""

import math

import torch
from torch.nn import functional as F


def hidden(model, bag, context):
    rate = model.hidden.rate if context.rng else 0
    return F.dropout(model.hidden(bag).relu(), rate)


def gated(model, rows):
    (v, u), (v_bias, u_bias) = model.gates.weight.chunk(2), model.gates.bias.chunk(2)
    scores = model.attend(F.linear(rows, v, v_bias).tanh() * F.linear(rows, u, u_bias).sigmoid())
    return scores[:, 0].softmax(0) @ rows, scores[:, 0]


def split_heads(rows, heads):
    return rows.unflatten(-1, (heads, -1)).transpose(-2, -3)


def join_heads(rows):
    return rows.transpose(-2, -3).flatten(-2)


def down_columns(matrices, taps):
    """Convolve each head's matrix from row to row."""
    return F.conv2d(matrices, taps[:, None, :, None], padding="same", groups=len(taps))


def as_square(rows):
    return rows.T.unflatten(1, (math.isqrt(len(rows)), -1))[None]


def square_size(rows):
    return math.ceil(math.sqrt(len(rows))) ** 2


def mean(model, bag, label, context):
    return model.classifier(hidden(model, bag, context).mean(0)), 0


def morphcontrast(model, bag, label, context):
    rows = F.dropout(model.hidden(bag).relu(), model.dropout if context.rng else 0)
    return model.classifier(gated(model, model.embed(rows))[0]), 0


def abmil(model, bag, label, context):
    return model.classifier(gated(model, hidden(model, bag, context))[0]), 0


def clam(model, bag, label, context):
    rows = hidden(model, bag, context)
    pooled, scores = gated(model, rows)
    count, loss = min(model.clustered, len(bag) // 2), 0
    if count and not math.isnan(label):
        picks = torch.cat([scores.topk(count).indices, (-scores).topk(count).indices])
        cluster_scores = F.pad(model.clusters(rows[picks])[:, int(label), None], (1, 0))
        truth = F.one_hot(torch.tensor([1] * count + [0] * count, device=bag.device))
        own = (cluster_scores * truth).sum(1, keepdim=True)
        loss = ((1 - truth) + cluster_scores - own).logsumexp(1).mean()
    return model.classifier(pooled), model.cluster_weight * loss


def dsmil(model, bag, label, context):
    highest, critical = model.tile_classifier(bag)[:, 0].max(0)
    queries = model.query(bag)
    attention = (queries @ queries[critical] / math.sqrt(queries.shape[1])).softmax(0)
    return (highest + model.classifier(attention @ bag)) / 2, 0


def nystrom(layer, tokens):
    count, marks = len(tokens), layer.landmarks
    tokens = F.pad(tokens, (0, 0, -count % marks if count > marks else 0, 0))
    q, k, v = (split_heads(p, layer.heads) for p in layer.project(layer.norm(tokens)).chunk(3, 1))
    q = q / math.sqrt(q.shape[-1])
    if count <= marks:
        attended = (q @ k.mT).softmax(-1) @ v
    else:
        q_marks, k_marks = (part.unflatten(1, (marks, -1)).mean(2) for part in (q, k))
        a, eye = (q_marks @ k_marks.mT).softmax(-1), torch.eye(marks, device=q.device)
        norms = torch.linalg.matrix_norm(a, 1) * torch.linalg.matrix_norm(a, math.inf)
        z = a.mT / norms[:, None, None]
        for _ in range(6):
            y = a @ z
            z = z @ (13 * eye - y @ (15 * eye - y @ (7 * eye - y))) / 4
        attended = (q @ k_marks.mT).softmax(-1) @ (z @ ((q_marks @ k.mT).softmax(-1) @ v))
    return layer.out(join_heads(attended + down_columns(v[None], layer.taps)[0]))[-count:]


def transmil(model, bag, label, context):
    rows = hidden(model, bag, context)
    tokens = torch.cat([model.class_token, rows, rows[: square_size(rows) - len(rows)]])
    tokens = tokens + nystrom(model.first, tokens)
    square = as_square(tokens[1:])
    square = square + sum(layer(square) for layer in model.pyramid)
    tokens = torch.cat([tokens[:1], square[0].flatten(1).T])
    tokens = tokens + nystrom(model.last, tokens)
    return model.classifier(model.norm(tokens[0])), 0


def self_attention(projected, heads, taps=None):
    q, k, v = (split_heads(part, heads) for part in projected.chunk(3, -1))
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    if taps is not None:
        scores = scores + down_columns(scores, taps)
    return join_heads(scores.softmax(-1) @ v)


def rrt(model, bag, label, context):
    places = model.places(len(bag))
    z = hidden(model, bag, context)[places % len(bag)]
    projected = model.within(model.within_norm(z))
    z = z + model.within_out(self_attention(projected, model.heads, model.taps))
    normed = model.across_norm(z)
    scores = model.represent(normed)
    representatives = scores.softmax(1).mT @ normed
    updates = self_attention(model.across(representatives.flatten(0, 1)), model.heads)
    low, high = scores.amin(1, keepdim=True), scores.amax(1, keepdim=True)
    shares = (scores - low) / (high - low + 1e-6) * scores.softmax(2)
    z = z + shares @ model.across_out(updates).view_as(representatives)
    return model.classifier(gated(model, z[places < len(bag)])[0]), 0


def frmil(model, bag, label, context):
    rows = hidden(model, bag, context)
    highest, critical = model.tile_classifier(rows)[:, 0].max(0)
    recalibrated = (rows - rows[critical]).relu()
    square = as_square(F.pad(recalibrated, (0, 0, 0, square_size(rows) - len(rows))))
    tokens = torch.cat([model.class_token, model.position(square)[0].flatten(1).T])
    parts = (model.query(rows[critical][None]), model.key(tokens), model.value(tokens))
    q, k, v = (split_heads(part, model.heads) for part in parts)
    attended = join_heads((q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1) @ v)[0] + rows[critical]
    logit, loss = model.classifier(model.norm(attended + model.out(attended).relu())), 0
    if not math.isnan(label):
        norms = recalibrated.norm(dim=1)
        magnitude = (label * (model.margin - norms).relu() + (1 - label) * norms).mean()
        mistake = F.binary_cross_entropy_with_logits(highest, highest.new_tensor(label))
        loss = model.magnitude_weight * magnitude + model.critical_weight * mistake
    return logit, loss


def mhim(model, bag, label, context):
    with torch.no_grad():
        target, scores = gated(context.teacher, context.teacher.hidden(bag).relu())
    order = scores.argsort(descending=True, stable=True).cpu().numpy()
    hard = bag[model.hard_rows(order, context.progress, context.rng)]
    pooled, _ = gated(model, hidden(model, hard, context))
    loss = -(target / model.temperature).softmax(0) @ pooled.log_softmax(0)
    return model.classifier(pooled), model.consistency_weight * loss


PLAIN = {
    form.__name__: form
    for form in (morphcontrast, mean, abmil, clam, dsmil, transmil, rrt, frmil, mhim)
}
