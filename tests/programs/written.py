"""Programs that each show one thing that people write. Those in `RAGGED` have shapes that depend on values."""

FIXED = {
    "write to an outer tensor": """
cache, h = [paddle.zeros_like(x)], x
for t in range(paddle.shape(x)[0]):
    h = h * 2
    cache[0][t] = h[t]
return cache[0], h""",
    "assign in a loop": """
total = paddle.zeros_like(x)
for t in range(paddle.shape(x)[0]):
    paddle.assign(total + x * 2, total)
return total + 1""",
    "write through detach": """
y = x * 2
view = y.detach()
view[0] = 5
return y + 1, view * 3""",
    "write in a loop to a tensor with two names": """
y = x * 2
other = y
for t in range(paddle.shape(x)[0]):
    y[t] = x[t] * 5
return other + 1, y * 3""",
    "write to whichever tensor a branch chose": """
a, b = x * 2, x * 3
chosen = a
if x.sum() > 0:
    chosen = b
chosen[0] = 7
return a + 1, b + 1, chosen + 1""",
    "write under a detached view": """
y = x * 2
view = y.detach()
y[0] = 5
return view + y""",
    "a detached view of what a branch chose": """
a = x * 2
if x.sum() > 0:
    a = x * 3
total = paddle.zeros_like(x)
for t in range(paddle.shape(x)[0]):
    total = total + a.detach() * x
    a = a * 0.5 + total * 0.1  # Paddle 2 orders the read and the write only if one depends on the other
return total""",
    "straight through": "return x + (paddle.floor(x) - x).detach(), x * x.detach()",
    "no_grad": """
with paddle.no_grad():
    scale = self.fc(x).abs()
return self.fc(x) * scale""",
    "no_grad after an assignment": """
y = self.fc(x)
paddle.assign(paddle.tanh(x), y)
with paddle.no_grad():
    scale = y * 2
return x * scale""",
    "stop_gradient": """
y = paddle.tanh(x)
y.stop_gradient = True
return y * x""",
    "three hundred writes": """
out = paddle.zeros([paddle.shape(x)[0], 300, 3])
for i in range(paddle.to_tensor(300)):
    x = paddle.tanh(self.fc(x))
    out[:, i, :] = x
return out""",
    "nested loops": """
for i in range(paddle.to_tensor(40)):
    for j in range(paddle.to_tensor(40)):
        x = x + paddle.tanh(self.fc(x)) * 0.001
return x""",
    "a decoder that stops": """
out, step, spent = paddle.zeros([9, paddle.shape(x)[0], 3]), paddle.zeros([], "int64"), paddle.zeros([])
while paddle.logical_and(step < 9, spent < 2.5):
    x = F.softmax(self.fc(x))
    out[step] = x
    spent, step = spent + x.max(), step + 1
return out, step""",
    "a long loop on values": """
while x.abs().max() < 40:
    x = x * 1.05 + paddle.sin(x) * 0.01
return x""",
    "a size from the counter": """
total = paddle.zeros([3])
for t in range(paddle.shape(x)[0]):
    total = total + x[: t + 1].mean(0)
return total""",
    "a size counted in a loop": """
count = paddle.zeros([], "int64")
for t in range(paddle.shape(x)[0]):
    x, count = x * 0.5, count + 2
return paddle.ones([count]) * x.sum()""",
    "state that grows a known number of times": """
for t in range(paddle.shape(x)[0]):
    x = paddle.concat([x, self.fc(x[-1:])])
return x""",
    "an input that grows": """
for t in range(paddle.shape(x)[0]):
    x = paddle.concat([x, self.fc(x[:, -3:]).max(1, keepdim=True)], 1)
return x""",
    "state that grows at first, in a long loop": """
for t in range(paddle.shape(x)[0] * 1500):
    x = paddle.concat([x[-7:], paddle.tanh(self.fc(x[-1:]))])
return x""",
    "sums over the whole batch": "return paddle.cumsum(x), paddle.logcumsumexp(x), paddle.cumsum(x).reshape([-1, 3])",
    "axes in another order, after a convolution": """
y = self.conv(self.spread(x).reshape([-1, 4, 6, 5]))
cut, strided = paddle.slice(y, [3, 2], [0, 2], [4, 6]), paddle.strided_slice(y, [3, 1], [0, 1], [4, 3], [2, 1])
return cut, strided, paddle.as_real(paddle.fft.rfft2(y, axes=(3, 2)))""",
    "a variable first set in a loop": """
while x.abs().sum() < 50:
    y = self.fc(x)
    x = x * 2
return y""",
    "a list filled in a loop": """
rows = []
for i in range(paddle.shape(x)[0]):
    rows.append(paddle.tanh(self.fc(x[i])))
return paddle.stack(rows), paddle.concat(rows), rows[1], rows[-1]""",
    "a list read, cut and popped": """
rows = []
for i in range(paddle.shape(x)[0]):
    rows.append(x[i] * 2)
last = rows.pop()
return paddle.concat(rows[1:3]) + last.sum(), rows[paddle.shape(x)[0] - 3]""",
    "an array read at a computed place": """
rows = [] if paddle.in_dynamic_mode() else paddle.tensor.create_array("float32")
for i in range(3):
    paddle.tensor.array_write(x[i] * 2, paddle.full([1], i, "int64"), rows)
return paddle.tensor.array_read(rows, x[:3, 0].argmax().reshape([1]))""",
    "early returns": """
if x.sum() > 0:
    return self.fc(x)
if x.max() > 100:
    return x
return x * 3""",
    "break and continue": """
for t in range(paddle.shape(x)[0]):
    if x[t, 0] > 0.5:
        continue
    x = x * 1.5
    if x.abs().sum() > 20:
        break
return x""",
    "a strided read at the counter": """
total, t = paddle.zeros([2]), paddle.zeros([], "int64")
while paddle.logical_and(t < 3, total.abs().sum() < 1.5):
    total, t = total + x[t, ::2], t + 1
return total""",
    "a computed last index": "return x[paddle.shape(x)[0] - paddle.shape(x)[0] - 1]",
    "a buffer that counts": """
count = paddle.assign(self.count + 1, self.count)
return x + count * 0""",
    "a complex constant": """
return paddle.as_real(paddle.as_complex(paddle.stack([x, x * 2], -1)) * paddle.to_tensor([1 + 2j], "complex64"))""",
    "sizes as one-element tensors": """
image = paddle.tile(x, [2, 2])[None, None]
shape = paddle.shape(image)
pooled, mask = F.max_pool2d(image, 2, return_mask=True)
return F.max_unpool2d(pooled, mask, 2, output_size=[shape[2:3], shape[3:4]])""",
    "a text model's positions": """
ids = (x.abs() * 4).astype("int64")
mask = (ids != 1).astype("int64")
return paddle.cumsum(mask, 1) * mask + 1, ids + 2, mask.sum(1) - 1""",
}

RAGGED = {
    "state that grows on values": """
while x.abs().sum() < 30:
    x = paddle.concat([x, self.fc(x[-1:]) + 1])
return x""",
    "selections": "return paddle.nonzero(x > 0), paddle.masked_select(x, x > 0.1).mean(), paddle.unique(x.floor())",
    "a network on chosen rows": """
rows = paddle.gather(x, paddle.nonzero(x[:, 0] > -0.5).flatten())
hidden = F.gelu(self.fc(F.gelu(self.fc(rows))))
return F.softmax(hidden), F.softmax(hidden, 0), F.gelu(hidden.transpose([1, 0]))""",
    "branches of different shapes": """
if x.sum() > 0:
    x = x[1:]
return self.fc(x)""",
    "a list filled on values": """
rows = []
while x.abs().sum() < 60:
    x = x * 2
    rows.append(self.fc(x))
return paddle.stack(rows)""",
    "a slice to a computed end": "return F.softmax(x[: x[:, 0].argmax() + 1])",
}

OVERFLOWING = {"a hash": "return (x * 4).astype('int64') * 1000003 * 1000003"}
_IDS = "ids = (x.abs() * 2**19).astype('int64')"
PAST_INT32 = {  # on the way to a result that fits
    "a hash bucket": "return (ids * 1000003) % 1009, (ids * ids) // (ids + 1), ids * 1000003 > ids * 999983 + 10**7",
    "a hashed lookup": "return F.embedding((ids * 1000003 + ids[:, :1] * 999983) % 3, self.fc.weight) * x[..., None]",
    "large constants": """
mixed = (ids + paddle.full([1], 2**40, "int64")) * 31
return paddle.bitwise_and(mixed, paddle.full([1], 2**33 - 1, "int64")) % 997, mixed.astype("float32") / 2**45""",
    "a large cast": "return (x * 2**40).astype('int64') // 2**35, (ids * 1000003).astype('int32') % 1009",
    "large sums and ranks": """
large = ids * 1000003
return large.sum() % 1009, paddle.cumsum(large, 1) % 1009, large.argmax(1), paddle.sort(large).max(0) % 1009""",
    "positions times a prime": "return paddle.arange(paddle.shape(x)[0] * 2000, dtype='int64') * 1000003 % 1009",
    "a hash in a counted loop": """
h = paddle.full([3], 2**40 + 1, "int64")
for i in range(paddle.shape(x)[0]):
    h = (h * 1000003 + ids[i]) % 2**41
return h % 1009""",
    "a hash in a loop on values": """
h = ids[0]
while x.abs().sum() < 100:
    h = (h * 1000003 + 7) % 2**41
    x = x * 2 + (h % 5).astype("float32") * x
return h % 1009, x""",
    "a hash in one branch": """
if x.sum() > 0:
    ids = ids * 1000003
return ids % 1009""",
}
PAST_INT32 = {name: f"{_IDS}\n{source.strip()}" for name, source in PAST_INT32.items()}
RAGGED["a hash of chosen rows"] = f"""{_IDS}
large = ids * 1000003
chosen = paddle.masked_select(large, x > -0.5)
return paddle.kthvalue(chosen, 2)[0] % 1009, paddle.flip(chosen * 3 + large.max(), 0) % 1009"""
WRITTEN = {name: source.strip() for name, source in (FIXED | RAGGED | OVERFLOWING | PAST_INT32).items()}
