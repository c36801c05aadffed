from sentence_transformers import SentenceTransformer

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", backend="onnx")
texts = ["Hello.", "The cat sat on the mat.", "An upgrade can change results without a word. " * 6]
for batch in (texts[:1], texts[:2], texts):
    print(model.encode(batch).shape)
