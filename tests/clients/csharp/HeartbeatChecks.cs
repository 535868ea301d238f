using System;
using System.Threading.Tasks;
using Tumble;

static partial class Checks
{
    /// <summary>It never polls. The test freezes the server once this has printed its line.</summary>
    static void StepsUntilFrozen(string address)
    {
        using (var client = new Client(address) { TimeoutS = 4 })
        {
            Task step = client.CallAsync(Commands.WorldStep(ticks: 1L << 50));
            Equal(Task.WaitAny(new[] { step }, 5000), -1);
            Console.WriteLine("still waiting");
            Equal(Task.WaitAny(new[] { step }, 30000), 0);
            Throws("timeout", () => step.GetAwaiter().GetResult());
        }
    }
}
