"""Find the agents in Unity prefabs and scenes, and compare them with a policy."""
