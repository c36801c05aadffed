using Unity.Barracuda;
using Unity.MLAgents;
using UnityEngine;

public class Swap : MonoBehaviour
{
    public NNModel expert;

    public void Promote() => GetComponent<Agent>().SetModel("Runner", expert);
}
