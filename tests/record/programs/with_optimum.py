from optimum.onnxruntime import ORTModelForCausalLM
from transformers import AutoTokenizer

name = "distilbert/distilgpt2"
tokenizer = AutoTokenizer.from_pretrained(name)
model = ORTModelForCausalLM.from_pretrained(name, export=True)
prompt = tokenizer("The quick brown fox", return_tensors="pt")
print(tokenizer.decode(model.generate(**prompt, max_new_tokens=40)[0]))
