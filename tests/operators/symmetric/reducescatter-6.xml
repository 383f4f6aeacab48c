<plan format="hcclang-plan" version="4" name="reducescatter-6" target="aicpu" origin="compiled" counts="any" grain="2">
  <collective kind="reducescatter" ranks="6" in-place="true"/>
  <symmetry parts="1">
    <axis id="0" stride="1" length="3"/>
    <axis id="1" stride="3" length="2"/>
  </symmetry>
  <rank id="0">
    <slot id="0" kind="scratch" blocks="6" width="1" tenant="1" axes="0 1"/>
    <slot id="1" kind="scratch" blocks="6" width="1" axes="0 1" copies="3"/>
    <queue id="0">
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="1" flag="ready"/>
      <wait from="2" flag="ready"/>
      <signal to="2" flag="ready"/>
      <wait from="1" flag="ready"/>
      <signal to="3" flag="ready"/>
      <wait from="3" flag="ready"/>
      <signal to="3" flag="0"/>
      <wait from="3" flag="0"/>
      <copy piece="0..1" blocks="3" src="0:slot0[3]" dst="3:slot2[3]"/>
      <signal to="3" flag="1"/>
      <wait from="3" flag="1"/>
      <reduce piece="0..1" blocks="3" src="0:slot2[0]" dst="0:slot0[0]"/>
      <signal to="2" flag="0"/>
      <wait from="1" flag="0"/>
      <copy piece="0..1" src="0:slot0[1]" dst="1:slot3[1]"/>
      <signal to="1" flag="1"/>
      <wait from="2" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <signal to="1" flag="0"/>
      <wait from="2" flag="0"/>
      <copy piece="0..1" src="0:slot0[2]" dst="2:slot2[2]"/>
      <signal to="2" flag="1"/>
      <wait from="1" flag="1"/>
      <signal to="0" flag="0"/>
      <wait from="0" flag="1"/>
      <copy piece="0..1" src="0:slot0[0]" dst="0:input[0]"/>
    </queue>
    <queue id="1">
      <wait from="0" flag="0"/>
      <copy piece="0..1" blocks="6" src="0:input[0]" dst="0:slot0[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <reduce piece="0..1" src="0:slot3[0]" dst="0:slot0[0]"/>
      <signal to="0" flag="1"/>
      <wait from="0" flag="0"/>
      <reduce piece="0..1" src="0:slot2[0]" dst="0:slot0[0]"/>
      <signal to="0" flag="1"/>
    </queue>
  </rank>
</plan>
