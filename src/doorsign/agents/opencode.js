// Written by `doorsign guard install opencode`, which overwrites any edit.
// OpenCode has no command hooks, so this plugin runs the guard around each tool call.
import { execFile } from "node:child_process"

const { command, variables } = SETTINGS

// If doorsign is gone, slow or broken, the verdict is empty and the call runs.
const ask = (event) =>
  new Promise((resolve) => {
    const child = execFile("/bin/sh", ["-c", command], { timeout: 60_000 }, (_, stdout) => {
      try {
        resolve(JSON.parse(stdout))
      } catch {
        resolve({})
      }
    })
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify(event))
  })

export const Doorsign = async ({ client, directory }) => {
  // A subagent has a session of its own, but is part of its parent's run.
  const runs = new Map()
  const runOf = async (id) => {
    if (!runs.has(id)) {
      const parent = (await client.session.get({ path: { id } }).catch(() => {}))?.data?.parentID
      runs.set(id, parent ? await runOf(parent) : id)
    }
    return runs.get(id)
  }

  const tell = async (message) => {
    // `opencode run` shows no toasts, and stderr would garble the full-screen interface.
    if (process.argv.includes("run")) return console.error(message)
    const body = { message, variant: "warning", duration: 30_000 }
    await client.tui.showToast({ body }).catch(() => {})
  }

  const check = async (input, output) => {
    const id = await runOf(input.sessionID)
    const verdict = await ask({ cwd: directory, input: { ...input, sessionID: id }, output })
    if (verdict.for_person) await tell(verdict.for_person)
    if (verdict.ends_run) await client.session.abort({ path: { id } }).catch(() => {})
    return verdict
  }

  return {
    "shell.env": async ({ sessionID }, { env }) => {
      if (!sessionID) return // a terminal of the person's
      for (const [name, value] of Object.entries(variables)) env[name] ??= process.env[name] ?? value
    },
    "chat.message": async ({ sessionID }) => void (await check({ sessionID }, {})),
    "tool.execute.before": async (input, output) => {
      const verdict = await check(input, output)
      if (verdict.blocked) throw new Error(verdict.for_model)
    },
    "tool.execute.after": async (input, output) => {
      const { for_model: text } = await check(input, output)
      if (!text) return
      if (Array.isArray(output.content)) output.content.push({ type: "text", text })
      else output.output += `\n\n${text}`
    },
  }
}
